"""scikit-learn's usual first program. Only the import of `LogisticRegression` differs."""

from sklearn.datasets import make_classification
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split

from clicklogit import LogisticRegression

X, y = make_classification(n_samples=1000, n_features=10, n_informative=5, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)

model = LogisticRegression(C=1.0, solver="lbfgs", max_iter=200)
model.fit(X_train, y_train)

print(classification_report(y_test, model.predict(X_test)))
print("coefficients:", model.coef_.round(3))
