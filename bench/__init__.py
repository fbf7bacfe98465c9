"""Times Impasto beside other engines. `python3 -m bench --help` lists the suites."""
