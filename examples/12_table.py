"""From a Parquet table of flights to a map, its clusters, its oddest rows, and a page to send."""

import argparse

import dask.dataframe as dd
from sklearn.cluster import HDBSCAN

import lsde

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="a Parquet file of departures, as docs/tables.md describes")
parser.add_argument("--output", default="flights")
arguments = parser.parse_args()

flights = dd.read_parquet(arguments.table).dropna(subset=["arr_delay", "wind_speed"]).persist()
X = flights.drop(columns=["flight_id", "scheduled", "dest", "pressure"])  # carrier is text

model = lsde.LandmarkSDE(standardize=True).fit(X)
clusters = HDBSCAN(min_cluster_size=800, min_samples=30, copy=True).fit_predict(model.embedding_)

table = flights.compute().reset_index(drop=True)
table[["x", "y"]], table["cluster"] = model.embedding_, clusters
table[["flight_id", "x", "y", "cluster"]].to_parquet(f"{arguments.output}_map.parquet")
print(table[["flight_id", "x", "y", "cluster"]].head(3), end="\n\n")

print(lsde.explain(X, clusters, top=2).round(2).to_string(), end="\n\n")

detector = lsde.OutlierDetector(standardize=True).fit(X)
table["oddness"] = detector.outlier_scores_
oddest = table.nlargest(5, "oddness").set_index("flight_id")
for flight, shares in detector.explain(oddest[X.columns]).iterrows():
    column = shares.idxmax()
    value = oddest.loc[flight, column]
    print(f"{flight}: {column} is {value}, with a {shares[column]:.0%} share of its oddness")

hover = table[["flight_id", "dest", "dep_delay", "temp", "oddness"]]
page = lsde.plot.interactive(model, table["cluster"], hover)
page.write_html(f"{arguments.output}.html")
print(f"\nSaved {arguments.output}_map.parquet\nSaved {arguments.output}.html")
