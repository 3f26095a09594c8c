# Stands in for a mocked command. It holds no answers: it hands the call to skilltrial, and prints the reply.
# The lines above set $name, and either $port or $exchange. It must work in macOS's bash 3.2.
#
# A request is the number of words, then the words, each ended by a null byte.
# A reply is a line with the exit code, a line with stderr in printf's escapes, and then stdout.

# The caller may have exported its own options.
set +euxC
# `cat` may be mocked too.
PATH=/usr/bin:/bin:$PATH

unreachable() {
    echo "$name: this command is mocked, and its responses cannot be reached from here." >&2
    exit 125
}

if [[ $port ]]; then
    { exec 4<> "/dev/tcp/127.0.0.1/$port"; } 2> /dev/null || unreachable
    printf '%s\0' "$(($# + 1))" "$name" "$@" >&4
else
    # Sandboxes number their processes apart, so $$ alone may be taken.
    call=$$-$RANDOM-$RANDOM
    [[ -p $exchange/calls ]] && mkfifo "$exchange/$call.reply" 2> /dev/null || unreachable
    # While 5 is open, opening 4 does not wait for a writer, and reading it does wait for the reply.
    exec 5<> "$exchange/$call.reply" 4< "$exchange/$call.reply"
    printf '%s\0' "$(($# + 1))" "$name" "$@" > "$exchange/$call.request" || unreachable
    echo "$call" 1<> "$exchange/calls" || unreachable
fi

read -r exit_code <&4 && IFS= read -r said <&4 && [[ $exit_code ]] || unreachable
exec 5>&-
cat <&4
printf '%b' "$said" >&2
exit "$exit_code"
