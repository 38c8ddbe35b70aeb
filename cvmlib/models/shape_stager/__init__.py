"""Our own model: fitting the shape stager, whose finished form lives in cvmlib.staging."""

from cvmlib.models.shape_stager.challenges import challenge
from cvmlib.models.shape_stager.estimator import ShapeStager
from cvmlib.models.shape_stager.shipped import ShippedStager

__all__ = ["ShapeStager", "ShippedStager", "challenge"]
