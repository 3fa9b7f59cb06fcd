/* Starts CUDA and nothing else. It prints what cuInit returned, and ends with 7. */
#include <stdio.h>

#include "capabilities.h"

int cuInit(unsigned flags);

int main(void)
{
	drop_capabilities();
	printf("cuInit: %d\n", cuInit(0));
	return 7;
}
