/*
 * A stand-in for libcuda.so.1 on a machine with four GPUs, which the real one cannot pretend to be.
 * GPU 0 has the address 0000:0A:00.0, and a UUID whose bytes are all 0xa0. The others count on.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The header would turn this name into that of a later version. */
#undef cuDeviceGetUuid

CUresult cuInit(unsigned flags)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	int (*initialise)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

	return !initialise || initialise() == 1 ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = 4;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int number)
{
	*device = number;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
	memset(uuid, 0xa0 + device, sizeof(*uuid));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device)
{
	snprintf(text, size, "0000:%02X:00.0", 10 + device);
	return CUDA_SUCCESS;
}
