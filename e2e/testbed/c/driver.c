/* A simulated libcuda and libnvidia-ml. It counts the GPU nodes that it may open. */
#include <stdio.h>
#include <unistd.h>

const char *identity(void) { return IDENTITY; }

#ifdef NOTE
__attribute__((section(".note.cuda.fwd_compatibility"), aligned(4), used)) static const struct {
	int name_size, text_size, type;
	char name[20], text[sizeof NOTE];
} note = { sizeof "NVIDIA Corporation", sizeof NOTE, 0, "NVIDIA Corporation", NOTE };
#endif

static int usable(const char *path) { return access(path, R_OK | W_OK) == 0; }

int cuDeviceGetCount(int *count)
{
	char path[32];

	*count = 0;
	for (int minor = 0; minor < 64; minor++) {
		snprintf(path, sizeof path, "/dev/nvidia%d", minor);
		*count += usable(path);
	}
	return 0;
}

int cuInit(unsigned flags)
{
	int count;

	(void)flags;
	cuDeviceGetCount(&count);
	return count && usable("/dev/nvidiactl") && usable("/dev/nvidia-uvm") ? 0 : 100;
}

int nvmlInit_v2(void) { return usable("/dev/nvidiactl") ? 0 : 9; }

int nvmlDeviceGetCount_v2(int *count) { return cuDeviceGetCount(count); }
