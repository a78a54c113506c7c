from bayesglm.inference.point import fit_smooth_map


def fit_map(problem):
    return problem, fit_smooth_map(problem)


def with_chosen_penalty(design, choices, rng):
    return choices


def with_plug_in_dispersion(problem):
    return problem
