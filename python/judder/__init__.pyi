from . import datasets as datasets
from ._core import SIMD_LEVEL as SIMD_LEVEL
from .decomposition.adaptive import AdaptiveVMDResult as AdaptiveVMDResult
from .decomposition.adaptive import adaptive_vmd as adaptive_vmd
from .decomposition.dmd import DMDResult as DMDResult
from .decomposition.dmd import tls_dmd as tls_dmd
from .decomposition.multiresolution import MrDMDResult as MrDMDResult
from .decomposition.multiresolution import mrdmd as mrdmd
from .decomposition.vmd import VMDResult as VMDResult
from .decomposition.vmd import vmd as vmd
from .features.entropy import approximate_entropy as approximate_entropy
from .features.kurtosis import correlated_kurtosis as correlated_kurtosis
from .features.windowing import windows as windows
from .sparse.ksvd import KSVDResult as KSVDResult
from .sparse.ksvd import ksvd as ksvd
from .sparse.omp import SparseCodes as SparseCodes
from .sparse.omp import omp as omp
from .threads import get_num_threads as get_num_threads
from .threads import set_num_threads as set_num_threads

__version__: str
