"""Writes an expense report. Usage: make_report.py RECEIPTS.csv REPORT.xlsx"""

import csv
import sys

from openpyxl import Workbook

ACCOUNTS = {"travel": "TRV-410", "meals": "MLS-420", "hotel": "LDG-430"}
OTHER_ACCOUNT = "GEN-490"


def main(source: str, target: str) -> None:
    with open(source, encoding="utf-8-sig", newline="") as file:
        receipts = sorted(csv.DictReader(file), key=lambda receipt: receipt["date"])
    workbook = Workbook()
    sheet = workbook.active
    sheet.title = "Claim"
    sheet.append(["Date", "Vendor", "Account", "Amount"])
    for receipt in receipts:
        account = ACCOUNTS.get(receipt["category"].lower(), OTHER_ACCOUNT)
        sheet.append([receipt["date"], receipt["vendor"], account, float(receipt["amount"])])
    sheet.append(["Total", None, None, f"=SUM(D2:D{len(receipts) + 1})"])
    workbook.save(target)
    print(f"Wrote {target} with {len(receipts)} receipts.")


if __name__ == "__main__":
    main(*sys.argv[1:])
