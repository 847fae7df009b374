"""From label maps to meshes in correspondence, by the three methods of Babalola et al. 2006, section 3."""

from anatsim.shape.correspondence.files import check_output, write_meshes
from anatsim.shape.correspondence.fitting import METHODS
from anatsim.shape.correspondence.pipeline import correspond
from anatsim.shape.correspondence.results import Correspondence

__all__ = ["METHODS", "Correspondence", "check_output", "correspond", "write_meshes"]
