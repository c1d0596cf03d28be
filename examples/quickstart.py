"""Out-of-bag scores for a regressor and a classifier, and both MAEs from cross-validation."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import cross_validate

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor, OOFScorer

print("The first run compiles the kernels, which takes some seconds.", flush=True)
X, y = load_diabetes(return_X_y=True)
regressor = DecorrelatedForestRegressor(random_state=0).fit(X, y)
print(f"Diabetes, out-of-bag R2: {regressor.oob_score_:.3f}")

classifier = DecorrelatedForestClassifier(random_state=0).fit(*load_breast_cancer(return_X_y=True))
print(f"Breast cancer, out-of-bag accuracy: {classifier.oob_score_:.3f}")

scorer = OOFScorer("mae")
mae = scorer.summarize(cross_validate(regressor, X, y, cv=5, scoring=scorer))["mae"]
print(f"Diabetes, 5 folds: fold-mean MAE {mae.fold_mean:.3f}, pooled MAE {mae.pooled:.3f}")
