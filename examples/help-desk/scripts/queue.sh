#!/bin/sh
# Prints the label of the queue that handles a thing, such as "lamp".
case "$*" in
  *lamp* | *chair* | *desk* | *door*) echo q-facilities ;;
  *laptop* | *printer* | *monitor* | *wifi*) echo q-devices ;;
  *) echo q-front-desk ;;
esac
