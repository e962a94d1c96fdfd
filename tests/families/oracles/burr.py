from tests.families.oracles import generalized_beta_prime


def oracle(power, concentration, scale):
    """The entropy of `burr12` is a quadrature that does not converge for a heavy tail."""
    return generalized_beta_prime.oracle(power, 1.0, concentration, scale)
