/* The first argument of the stand-in's cuLaunchKernelEx and cuMemFreeAsync. */
enum behaviour { RETURN, SLEEP, SPIN };
