/*
 * graphics vulkan|egl|opencl: starts that loader with no display, and prints the
 * devices that it finds. With OpenCL it also runs a kernel. It needs no headers.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

static void *library;

/* Every function used here takes words and returns at most a word. */
#define CALL(name, ...) ((intptr_t(*)())dlsym(library, name))(__VA_ARGS__)

static int vulkan(void)
{
	struct { int type; void *rest[7]; } info = { 1 };
	struct { uint32_t numbers[5]; char name[256], rest[2048]; } properties;
	void *instance, *devices[16];
	uint32_t count = 16;

	if (!(library = dlopen("libvulkan.so.1", RTLD_NOW)) || (int)CALL("vkCreateInstance", &info, NULL, &instance))
		return 1;
	CALL("vkEnumeratePhysicalDevices", instance, &count, devices);
	for (uint32_t i = 0; i < count; i++) {
		CALL("vkGetPhysicalDeviceProperties", devices[i], &properties);
		printf("Vulkan: %s\n", properties.name);
	}
	return 0;
}

#define PROC(name, ...) ((intptr_t(*)())CALL("eglGetProcAddress", name))(__VA_ARGS__)

static int egl(void)
{
	enum { PLATFORM_DEVICE = 0x313F, OPENGL_API = 0x30A2, RENDERER = 0x1F01 };
	void *devices[16];
	int count = 0;

	if (!(library = dlopen("libEGL.so.1", RTLD_NOW)) || !CALL("eglGetProcAddress", "eglQueryDevicesEXT"))
		return 1;
	PROC("eglQueryDevicesEXT", 16, devices, &count);
	for (int i = 0; i < count; i++) {
		intptr_t display = PROC("eglGetPlatformDisplayEXT", PLATFORM_DEVICE, devices[i], NULL);

		if (!(int)CALL("eglInitialize", display, NULL, NULL) || !(int)CALL("eglBindAPI", OPENGL_API))
			continue;
		if ((int)CALL("eglMakeCurrent", display, NULL, NULL, CALL("eglCreateContext", display, NULL, NULL, NULL)))
			printf("EGL: %s\n", (char *)PROC("glGetString", RENDERER));
	}
	return 0;
}

static int opencl(void)
{
	enum { GPU = 4, NAME = 0x102B, READ_WRITE = 1, N = 256 };
	const char *source = "kernel void square(global uint *out) { uint i = get_global_id(0); out[i] = i * i; }";
	void *platforms[16], *device = NULL;
	uint32_t count = 0, result[N] = { 0 };
	size_t size = N;
	char name[256];

	if (!(library = dlopen("libOpenCL.so.1", RTLD_NOW)))
		return 1;
	CALL("clGetPlatformIDs", 16, platforms, &count);
	for (uint32_t i = 0; i < count && !device; i++)
		CALL("clGetDeviceIDs", platforms[i], (uint64_t)GPU, 1, &device, NULL);
	if (!device)
		return 1;
	intptr_t context = CALL("clCreateContext", NULL, 1, &device, NULL, NULL, NULL);
	intptr_t queue = CALL("clCreateCommandQueue", context, device, (uint64_t)0, NULL);
	intptr_t program = CALL("clCreateProgramWithSource", context, 1, &source, NULL, NULL);
	intptr_t buffer = CALL("clCreateBuffer", context, (uint64_t)READ_WRITE, sizeof result, NULL, NULL);
	CALL("clBuildProgram", program, 1, &device, NULL, NULL, NULL);
	intptr_t kernel = CALL("clCreateKernel", program, "square", NULL);
	CALL("clSetKernelArg", kernel, 0, sizeof buffer, &buffer);
	CALL("clEnqueueNDRangeKernel", queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL);
	CALL("clEnqueueReadBuffer", queue, buffer, 1, (size_t)0, sizeof result, result, 0, NULL, NULL);
	for (uint32_t i = 0; i < N; i++)
		if (result[i] != i * i)
			return 1;
	CALL("clGetDeviceInfo", device, NAME, sizeof name, name, NULL);
	printf("OpenCL: a kernel ran on %s\n", name);
	return 0;
}

int main(int argc, char **argv)
{
	return argc != 2 ? 2 : argv[1][0] == 'v' ? vulkan() : argv[1][0] == 'e' ? egl() : opencl();
}
