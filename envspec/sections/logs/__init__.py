"""`logs`: which columns of a real robot's logs hold its time, its controls and its positions, for `envspec fit`."""
