"""Running the notebooks through DVC: the data, the parameters, the stages and the run folders."""
