"""Write a table of invented loans, with numbers, categories and blanks, for the commands in the README."""

import csv

import numpy as np

ROWS = 50_000
JOB_RISKS = {"teacher": -0.5, "nurse": -0.3, "clerk": 0.0, "driver": 0.3, "cook": 0.6}

random = np.random.default_rng(0)
age = random.integers(18, 80, ROWS)
income = random.lognormal(3.8, 0.4, ROWS).round(1)  # in thousands
amount = random.lognormal(8.5, 0.7, ROWS).round(-1)
job = random.choice(list(JOB_RISKS), ROWS)
hides_income = random.random(ROWS) < 0.05

log_odds = -3.2 + ((age - 50) / 30) ** 2 - 2 * np.log(income / 45) + 0.8 * (amount > 8000) + hides_income
log_odds += [JOB_RISKS[each] for each in job]
late = np.where(random.logistic(size=ROWS) < log_odds, "yes", "no")

with open("example-loans.csv", "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["age", "income", "amount", "job", "late"])
    writer.writerows(zip(age, np.where(hides_income, "", income.astype(str)), amount, job, late))
print(f"example-loans.csv has {ROWS:,} loans, of which {np.mean(late == 'yes'):.0%} were repaid late.")
