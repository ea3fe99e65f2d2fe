"""The classifiers of the VMD sparse-representation paper and the DMD entropy paper."""
