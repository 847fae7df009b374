"""Reading and writing shapes and models. `table.FORMATS` lists the kinds of file."""

from typing import TYPE_CHECKING

from anatsim.lazy import lazy_door

if TYPE_CHECKING:
    from anatsim.shape.formats.columns import column as column
    from anatsim.shape.formats.columns import groups_in as groups_in
    from anatsim.shape.formats.columns import headings_of as headings_of
    from anatsim.shape.formats.columns import text_of as text_of
    from anatsim.shape.formats.columns import with_subjects as with_subjects
    from anatsim.shape.formats.meshes import STRUCTURE_ARRAY as STRUCTURE_ARRAY
    from anatsim.shape.formats.meshes import polydata as polydata
    from anatsim.shape.formats.meshes import read_mesh as read_mesh
    from anatsim.shape.formats.meshes import read_with_arrays as read_with_arrays
    from anatsim.shape.formats.meshes import shape_of as shape_of
    from anatsim.shape.formats.meshes import write_mesh as write_mesh
    from anatsim.shape.formats.npz import save_model as save_model
    from anatsim.shape.formats.npz import save_population as save_population
    from anatsim.shape.formats.sources import RECIPE_FILE as RECIPE_FILE
    from anatsim.shape.formats.sources import ModelSource as ModelSource
    from anatsim.shape.formats.sources import read_groups as read_groups
    from anatsim.shape.formats.sources import read_population as read_population
    from anatsim.shape.formats.sources import read_source as read_source
    from anatsim.shape.formats.table import MESH_SUFFIXES as MESH_SUFFIXES
    from anatsim.shape.formats.table import read_shape as read_shape
    from anatsim.shape.formats.table import shape_name as shape_name
else:
    __getattr__, __dir__, __all__ = lazy_door(__file__)
