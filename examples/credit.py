"""A model of credit default on unscaled amounts, with standard errors and odds ratios."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from simdlearn import LogisticRegression, plot


def synthetic_accounts(n=30_000):
    """The true log-odds are in the last lines. `years_as_customer` has no part in them."""
    rng = np.random.default_rng(0)
    limit = rng.lognormal(11.5, 0.8, n).round(-3)
    balance = (limit * rng.beta(1, 2, n)).round()
    payment = (balance * rng.beta(1, 8, n)).round()
    late, years = rng.poisson(0.4, n), rng.integers(0, 20, n)
    log_odds = -1.4 - 2e-6 * limit + 3e-6 * balance - 2e-5 * payment + 0.7 * late
    columns = {"limit": limit, "balance": balance, "last_payment": payment}
    columns |= {"months_late": late, "years_as_customer": years}
    return pd.DataFrame({**columns, "default": rng.random(n) < expit(log_odds)})


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--csv", help="a table of numbers with a header; the last column is 0 or 1")
options = parser.parse_args()

if options.csv:
    table = pd.read_csv(options.csv)
else:
    print("Using synthetic accounts. See --help for real ones.")
    table = synthetic_accounts()

X, y = table.iloc[:, :-1], table.iloc[:, -1]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

# No penalty, for the classical standard errors. The columns need no scaling.
model = LogisticRegression(C=np.inf).fit(X_train, y_train)
print(model.summary(X_train, y_train))
print(f"\nHeld-out AUC: {roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]):.3f}")

# To share an axis, the coefficients must share a unit.
standardised = (X_train - X_train.mean()) / X_train.std().replace(0, 1)
ax = plot.coefficients(model.fit(standardised, y_train).summary(standardised, y_train))
ax.set_title("Log-odds of default, per standard deviation")
ax.figure.savefig("credit.png", dpi=150)
print("Saved credit.png")
