-- ImageNet's first 398 classes are animals, and 924 to 969 are food.
CREATE FUNCTION animal(BYTEA) RETURNS REAL LANGUAGE python
WITH (packages = ['timm'], files = ['resnet.py', 'resnet18.safetensors'],
      gpu = 'prefer', memory = '2GiB', batch_rows = 384) AS $$
import resnet

def animal(files):
    return resnet.probabilities(files)[:, :398].sum(dim=1).cpu().numpy()
$$;

CREATE FUNCTION food(BYTEA) RETURNS REAL LANGUAGE python
WITH (packages = ['timm'], files = ['resnet.py', 'resnet18.safetensors'],
      gpu = 'prefer', memory = '2GiB', batch_rows = 384) AS $$
import resnet

def food(files):
    return resnet.probabilities(files)[:, 924:970].sum(dim=1).cpu().numpy()
$$;

-- Of a formula such as C8H10N4O2.
CREATE FUNCTION molecular_weight(TEXT) RETURNS DOUBLE LANGUAGE python AS $$
import re

WEIGHTS = {"C": 12.011, "H": 1.008, "N": 14.007, "O": 15.999}
ELEMENT = re.compile(r"([A-Z][a-z]?)(\d*)")

def molecular_weight(formulas):
    return [
        sum(WEIGHTS[element] * int(count or 1) for element, count in ELEMENT.findall(formula))
        for formula in formulas.to_pylist()
    ]
$$;

-- A column is computed only if a query uses it, and only for the rows that get so far.
CREATE VIEW pictures AS
SELECT name, size, animal(content) AS animal, food(content) AS food FROM photos;
