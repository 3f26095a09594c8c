import base64
import random
import string

import pytest

from evalcore.redaction import MASK
from evalcore.usage.masking import masked


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("Use {} for it.", "sk-ant-api03-" + "made-up" * 4),
        ("密钥是{}。", "ghp_" + "a" * 36),
        ("export OPENAI_API_KEY={} && go", "sk-" + "x" * 24),
        ("see https://example.com/bot/{}/send", "AKIA" + "A" * 16),
        ("DB_PASSWORD={}\nDB_HOST=localhost", "swordfish"),
        ("PGPASSWORD={} psql", "swordfish"),
        ("note: password: {}", "hunter2"),
        ('{{"client_secret": "{}", "user": "ada"}}', "two words"),
        ("My password is {}, so log in.", "hunter2"),
        ("my API key is {}", "abc123xyz"),
        ("deploy --token {} --force", "abc123xyz"),
        ("curl -H 'Authorization: Bearer {}' x", "abc123xyz"),
        ("curl -u ada:{} example.com", "swordfish"),
        ("postgres://ada:{}@db.example.com/shop", "swordfish"),
        ("https://example.com/a?page=2&access_token={}", "abc123xyz"),
        ("Here:\n{}\nThanks", "-----BEGIN RSA PRIVATE KEY-----\nabc\ndef\n-----END RSA PRIVATE KEY-----"),
        ("Try {}.", "0123456789abcdef" * 2),
        ("Try {} now", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.abc"),
    ],
)
def test_the_secret_goes_and_the_rest_stays(form, secret):
    assert masked(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "The password is wrong, and the token has expired. Fix the auth flow.",
        "Key: value pairs, sorted by key=name, with max_tokens=1000.",
        "Rename getElementByIdFromHTMLDocument in src/components/UserProfileCard2/index.test.tsx.",
        "Open /Users/ada/Downloads/Q4-2025-sales-report-FINAL-v2.xlsx and IMG_20250131_120455.jpg",
        "See https://example.com/docs/getting-started?page=2 and git@example.com:team/repo.git",
        "On 2026-01-31T12:04:55.123Z order 12345678901234567890 failed. Größe ändern, 请帮我写一封问候信。",
        "token = os.environ['API_TOKEN']",
        "Add a password reset page, and pass 2 arguments.",
    ],
)
def test_ordinary_text_stays(text):
    assert masked(text) == text


def test_random_keys_are_masked_without_a_name():
    chance = random.Random(1)
    keys = ["".join(chance.choices(string.ascii_letters + string.digits, k=32)) for _ in range(300)]
    keys += [base64.b64encode(chance.randbytes(30)).decode() for _ in range(300)]
    keys += [chance.randbytes(16).hex() for _ in range(300)]
    assert sum(masked(f"Try {key} now") != f"Try {MASK} now" for key in keys) <= len(keys) / 100


def test_a_secret_of_the_environment_is_masked_whatever_its_shape(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "correct-horse-battery-staple")
    assert masked("Try correct-horse-battery-staple \ud800") == f"Try {MASK} ?"


@pytest.mark.parametrize(
    "text",
    [
        "my pw is {}",
        "Passwort: {}",
        "mot de passe : {}",
        "密码\uff1a{}",
        "the password for admin is {}",
        "<password>{}</password>",
        "sshpass -p {} ssh -p 22 host",
        "docker login -u bob -p {}",
        "redis-cli -h db -a {} ping",
    ],
)
def test_other_ways_to_give_a_password(text):
    assert masked(text.format("Winter26")) == text.format(MASK)


@pytest.mark.parametrize("text", ["the password for admin is wrong", "docker run -p 8080:80 web", "mkdir -p out"])
def test_what_only_looks_like_one_of_them(text):
    assert masked(text) == text
