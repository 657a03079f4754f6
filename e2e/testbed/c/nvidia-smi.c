/* A simulated nvidia-smi. Like the real one it needs NVML and the control node. */
#include <stdio.h>

const char *identity(void);
int nvmlInit_v2(void);
int nvmlDeviceGetCount_v2(int *count);

int main(void)
{
	int count = 0, error = nvmlInit_v2();

#ifdef LISTING
	return fputs(LISTING, stdout) < 0;
#endif
	nvmlDeviceGetCount_v2(&count);
	printf("simulated nvidia-smi, NVML %s, %d GPUs\n", identity(), count);
	return error;
}
