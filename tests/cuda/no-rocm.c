/*
 * What the real HIP 5 needs of libhsa-runtime64 and libnuma to find out that there is no GPU. It looks
 * the other functions up only when it calls them.
 */
#define HSA_STATUS_ERROR_OUT_OF_RESOURCES 0x1008

int hsa_init(void)
{
	return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

int numa_available(void)
{
	return -1;
}
