/* A program linked against libcuda.so.1. It works with the real driver too. */
#include <stdio.h>

int cuInit(unsigned flags);
int cuDeviceGetCount(int *count);

int main(void)
{
	int count = 0, error = cuInit(0);

	if (error) {
		printf("cuInit failed with error %d\n", error);
		return 0;
	}
	cuDeviceGetCount(&count);
	printf("CUDA sees %d GPUs\n", count);
	return 0;
}
