title: A refund, and a category without an account of its own
input:
  prompt: I need to claim what is in receipts.csv. Put it in expenses.xlsx.
context:
  repo_fixture: evals/fixtures/refund
expect:
  file_contains:
    - {path: expenses.xlsx, content: GEN-490}
judge:
  type: rule_based
  success:
    - cell_value: {path: expenses.xlsx, sheet: Claim, cell: D3, equals: -12.5}
    - cell_value: {path: expenses.xlsx, sheet: Claim, cell: D4, formula: "=SUM(D2:D3)"}
