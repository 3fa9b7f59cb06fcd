#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Under root, the real libcuda would leave a device file in /dev on a machine without a GPU. */
static inline void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capset, &header, none);
}
