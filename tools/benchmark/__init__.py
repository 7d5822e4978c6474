"""Times Warpweld beside other engines. Started by `./dev bench`."""
