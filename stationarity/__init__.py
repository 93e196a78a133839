"""Problems and their files, the notions of stationarity, certificates and their checker."""
