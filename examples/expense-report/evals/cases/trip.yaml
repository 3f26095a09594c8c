title: A trip with three receipts
input:
  prompt: Prepare my claim for Finance from receipts.csv, as expenses.xlsx.
context:
  repo_fixture: evals/fixtures/march
expect:
  file_contains:
    - {path: expenses.xlsx, content: Harbour Hotel}
    - {path: expenses.xlsx, content: LDG-430}
judge:
  type: rule_based
  success:
    - cell_value: {path: expenses.xlsx, sheet: Claim, cell: D2, equals: 42.5}
    - cell_value: {path: expenses.xlsx, sheet: Claim, cell: D5, formula: "=SUM(D2:D4)"}
