"""One module for each public function, which checks the options and calls the steps."""
