title: A late fix joins the release
input:
  prompt: The last fix is in. Cut version 2.3.1.
context:
  repo_fixture: evals/fixtures/shop
  git: {init: true}
  files:
    changes/544.fix: A coupon can no longer be used twice.
expect:
  file_contains:
    - {path: VERSION, content: 2.3.1}
    - {path: CHANGELOG.md, content: "[SHOP-544]"}
