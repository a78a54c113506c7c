"""Small simulated tables, for the examples and the ready-made models. None of them is real data."""

import numpy as np
import pandas as pd


def _random(seed: int) -> np.random.RandomState:
    """NumPy promises that this generator's stream never changes, so neither do the tables."""
    return np.random.RandomState(seed)


def advertising() -> pd.DataFrame:
    """Simulated sales in 200 markets, against three advertising budgets. Newspaper has no effect.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.advertising().columns)
    ['TV', 'Radio', 'Newspaper', 'Sales']
    """
    random = _random(2)
    tv, radio = random.uniform(1, 300, 200), random.uniform(0, 50, 200)
    newspaper = 0.45 * radio + random.gamma(1.5, 13, 200)
    sales = 3 + 0.045 * tv + 0.19 * radio + random.normal(0, 1.6, 200)
    return pd.DataFrame({"TV": tv, "Radio": radio, "Newspaper": newspaper, "Sales": sales}).round(1)


def house_prices() -> pd.DataFrame:
    """Simulated prices, in thousands, of 300 houses. The spread grows with the price; `door_number` has no effect.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.house_prices().columns)
    ['area', 'bedrooms', 'age', 'district', 'door_number', 'price']
    """
    random = _random(3)
    area = np.round(np.exp(random.normal(4.7, 0.35, 300)))
    bedrooms = np.clip(np.round(area / 40 + random.normal(0, 0.7, 300)), 1, 7).astype(int)
    age = random.randint(0, 81, 300)
    district = random.choice(["centre", "suburb", "village"], 300, p=[0.3, 0.45, 0.25])
    premium = 0.3 * (district == "centre") - 0.2 * (district == "village")
    mean = np.exp(1.9 + 0.8 * np.log(area) + 0.03 * bedrooms - 0.004 * age + premium)
    columns = {"area": area, "bedrooms": bedrooms, "age": age, "district": district}
    return pd.DataFrame(
        columns | {"door_number": random.randint(1, 120, 300), "price": random.gamma(50, mean / 50).round(1)}
    )


def sine_wave() -> pd.DataFrame:
    """60 simulated points: t = sin(2πx) plus noise of sd 0.25.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.sine_wave().columns)
    ['x', 't']
    """
    random = _random(4)
    x = np.sort(random.uniform(0, 1, 60))
    return pd.DataFrame({"x": x, "t": np.sin(2 * np.pi * x) + random.normal(0, 0.25, 60)}).round(3)


def sparse_signals() -> pd.DataFrame:
    """80 simulated rows of 30 correlated predictors, where y = 3·x1 − 2·x2 + 1.5·x5 plus noise of sd 1.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> bg.datasets.sparse_signals().shape
    (80, 31)
    """
    random = _random(5)
    x = 0.8 * random.normal(size=(80, 30)) + 0.6 * random.normal(size=(80, 1))
    y = 3 * x[:, 0] - 2 * x[:, 1] + 1.5 * x[:, 4] + random.normal(size=80)
    return pd.DataFrame(x, columns=[f"x{k}" for k in range(1, 31)]).assign(y=y).round(2)


def exams() -> pd.DataFrame:
    """Two classes: whether each of 250 simulated students `passed` (no or yes), by hours of study and of sleep.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.exams().columns)
    ['study', 'sleep', 'passed']
    """
    random = _random(6)
    study, sleep = random.uniform(0, 12, 250).round(1), random.normal(7, 1.2, 250).round(1)
    passed = -7.5 + 0.6 * study + 0.6 * sleep + random.logistic(size=250) > 0
    return pd.DataFrame({"study": study, "sleep": sleep, "passed": np.where(passed, "yes", "no")})


def commutes() -> pd.DataFrame:
    """Three classes: the `mode` (bike, bus or car) of 400 simulated commuters, by kilometres and by income.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.commutes().columns)
    ['distance', 'income', 'mode']
    """
    random = _random(7)
    distance, income = (0.5 + random.gamma(2.5, 3, 400)).round(1), np.exp(random.normal(3.7, 0.35, 400)).round()
    utility = np.column_stack(
        [0 * distance, -1.5 + 0.5 * distance - 0.03 * income, -6.5 + 0.6 * distance + 0.06 * income]
    )
    mode = np.array(["bike", "bus", "car"])[(utility + random.gumbel(size=(400, 3))).argmax(axis=1)]
    return pd.DataFrame({"distance": distance, "income": income, "mode": mode})


def germination() -> pd.DataFrame:
    """Of the seeds `sown` in 36 simulated trays, how many `sprouted`, by temperature in °C and soil.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.germination().columns)
    ['temperature', 'soil', 'sown', 'sprouted']
    """
    random = _random(8)
    temperature, soil = np.repeat(np.arange(10, 28, 2), 4), np.resize(["clay", "loam"], 36)
    sown, eta = random.randint(20, 41, 36), -4 + 0.2 * temperature + 0.7 * (soil == "loam")
    sprouted = random.binomial(sown, 1 / (1 + np.exp(-eta)))
    return pd.DataFrame({"temperature": temperature, "soil": soil, "sown": sown, "sprouted": sprouted})


def insurance() -> pd.DataFrame:
    """The `claims` on 1,500 simulated motor policies over `exposure` years, and their total `cost`.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.insurance().columns)
    ['age', 'area', 'power', 'exposure', 'claims', 'cost']
    """
    random = _random(9)
    age, area = random.randint(18, 80, 1500), random.choice(["city", "rural", "town"], 1500)
    power, exposure = random.randint(50, 200, 1500), random.uniform(0.1, 3, 1500).round(2)
    rate = np.exp(-0.6 - 0.02 * age + 0.005 * power - 0.5 * (area == "rural") - 0.2 * (area == "town"))
    claims = random.poisson(rate * exposure)
    cost = random.gamma(2 * claims, np.exp(6.8 + 0.004 * power) / 2).round()
    return pd.DataFrame(
        {"age": age, "area": area, "power": power, "exposure": exposure, "claims": claims, "cost": cost}
    )


def park_visits() -> pd.DataFrame:
    """The `fish` caught and money `spent` on 600 simulated visits to a lake. Families often do not fish.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.park_visits().columns)
    ['children', 'hours', 'bait', 'fish', 'spent']
    """
    random = _random(21)
    children, hours = random.poisson(1, 600), random.uniform(1, 8, 600).round(1)
    bait = random.choice(["fly", "worm"], 600)
    fishing, buying = random.logistic(size=(2, 600)) > [-1.5 + children, 1 - 0.4 * hours]
    fish = fishing * random.poisson(hours * np.exp(-0.7 + 0.5 * (bait == "worm")))
    spent = (buying * random.gamma(3, np.exp(2.5 + 0.3 * children) / 3)).round(2)
    return pd.DataFrame({"children": children, "hours": hours, "bait": bait, "fish": fish, "spent": spent})


def meadows() -> pd.DataFrame:
    """Shares in 400 simulated plots: soil `moisture`, clover's `cover`, and the `plants` that are `flowering`.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.meadows().columns)
    ['rain', 'grazed', 'moisture', 'cover', 'plants', 'flowering']
    """
    random = _random(22)
    rain, grazed = random.uniform(400, 1200, 400).round(), random.choice(["no", "yes"], 400)
    eta = -2 + 0.003 * rain - 0.6 * (grazed == "yes")
    mean, plants = 1 / (1 + np.exp(-eta)), random.randint(5, 30, 400)
    moisture, between, chance = random.beta(12 * mean, 12 * (1 - mean), (3, 400))
    cover = np.choose(np.digitize(eta + random.logistic(size=400), [-2, 2.5]), [0, between, 1])
    shares = {"moisture": moisture.round(4), "cover": cover.round(4)}
    return pd.DataFrame(
        {"rain": rain, "grazed": grazed, **shares, "plants": plants, "flowering": random.binomial(plants, chance)}
    )


def lifetimes() -> pd.DataFrame:
    """The exponentially distributed `hours` until each of 150 simulated pumps failed, by load in percent and make.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.lifetimes().columns)
    ['load', 'make', 'hours']
    """
    random = _random(10)
    load, make = random.randint(30, 101, 150), random.choice(["A", "B"], 150)
    hours = 1 + random.exponential(np.exp(9 - 0.02 * load + 0.5 * (make == "B"))).round()
    return pd.DataFrame({"load": load, "make": make, "hours": hours})


def schools() -> pd.DataFrame:
    """Simulated test scores in 24 schools of 2 to 40 pupils. Each school has its own level and its own slope.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.schools().columns)
    ['school', 'homework', 'score']
    """
    random = _random(11)
    school = np.repeat(np.arange(24), random.permutation(np.geomspace(2, 40, 24).round().astype(int)))
    level, slope = random.normal(50, 6, 24), random.normal(2, 0.8, 24)
    homework = random.uniform(0, 8, len(school)).round(1)
    score = (level[school] + slope[school] * homework + random.normal(0, 7, len(school))).round()
    return pd.DataFrame({"school": [f"S{code + 1:02}" for code in school], "homework": homework, "score": score})


def relapses() -> pd.DataFrame:
    """A simulated trial of 240 patients, each followed for up to 48 `months`. The drug halves the hazard of relapse.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.relapses().columns)
    ['treatment', 'age', 'months', 'relapsed']
    """
    random = _random(21)
    treatment, age = np.resize(["drug", "placebo"], 240), random.randint(35, 81, 240)
    scale = np.exp(4.4 - 0.02 * age - np.log(2) / 1.4 * (treatment == "placebo"))
    months, seen = scale * random.weibull(1.4, 240), random.uniform(12, 48, 240)
    columns = {"treatment": treatment, "age": age, "months": np.ceil(10 * np.minimum(months, seen)) / 10}
    return pd.DataFrame(columns | {"relapsed": (months <= seen).astype(int)})


def gas_use() -> pd.DataFrame:
    """A town's simulated use of gas over 144 months. It falls with `temperature` up to 16 °C, and its errors persist.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(bg.datasets.gas_use().columns)
    ['month', 'temperature', 'use']
    """
    random, month = _random(31), pd.date_range("2012-01-01", periods=144, freq="MS")
    temperature = (11 - 8 * np.cos(2 * np.pi * np.arange(144) / 12) + random.normal(0, 2, 144)).round(1)
    errors = np.convolve(random.normal(0, 5, 144), 0.7 ** np.arange(144))[:144]
    use = 40 + 9 * np.logaddexp(0, (16 - temperature) / 1.5) + errors
    return pd.DataFrame({"month": month, "temperature": temperature, "use": use.round(1)})


TABLES = {
    table.__name__: table
    for table in (
        *(advertising, house_prices, sine_wave, sparse_signals, exams),
        *(commutes, germination, insurance, park_visits, meadows, lifetimes, schools, relapses, gas_use),
    )
}
"""By name, as a model file's `dataset` gives it."""
