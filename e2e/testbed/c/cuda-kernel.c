/* Compiles a kernel from PTX, runs it, and checks every result. It needs a real GPU. */
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned), cuDriverGetVersion(int *), cuDeviceGet(int *, int), cuDevicePrimaryCtxRetain(void **, int);
int cuCtxSetCurrent(void *), cuModuleLoadData(void **, const void *), cuModuleGetFunction(void **, void *, const char *);
int cuMemAlloc_v2(unsigned long long *, size_t), cuMemcpyDtoH_v2(void *, unsigned long long, size_t);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

#define CHECK(call) do { int error = call; if (error) { fprintf(stderr, "%s: error %d\n", #call, error); return 1; } } while (0)

static const char ptx[] =
	".version 7.0\n.target sm_75\n.address_size 64\n"
	".visible .entry square(.param .u64 out) {\n"
	".reg .u32 i, v; .reg .u64 p, o;\n"
	"ld.param.u64 p, [out]; mov.u32 i, %tid.x; mul.lo.u32 v, i, i;\n"
	"mul.wide.u32 o, i, 4; add.u64 p, p, o; st.global.u32 [p], v; ret; }\n";

int main(void)
{
	enum { N = 256 };
	unsigned result[N] = { 0 };
	unsigned long long memory;
	void *context, *module, *kernel, *arguments[] = { &memory };
	int device, version;

	/* Without this, a second run would not need the JIT libraries. */
	setenv("CUDA_CACHE_DISABLE", "1", 1);
	CHECK(cuInit(0));
	CHECK(cuDriverGetVersion(&version));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoadData(&module, ptx));
	CHECK(cuModuleGetFunction(&kernel, module, "square"));
	CHECK(cuMemAlloc_v2(&memory, sizeof result));
	CHECK(cuLaunchKernel(kernel, 1, 1, 1, N, 1, 1, 0, NULL, arguments, NULL));
	CHECK(cuMemcpyDtoH_v2(result, memory, sizeof result));
	for (unsigned i = 0; i < N; i++)
		CHECK(result[i] != i * i);
	printf("the kernel ran, with CUDA %d.%d\n", version / 1000, version % 1000 / 10);
	return 0;
}
