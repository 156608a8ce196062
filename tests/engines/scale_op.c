/* A library with one custom operator, test.Scale, which multiplies floats by FACTOR. Loading it makes the file MARK.
   The wheels have no headers, so the functions of onnxruntime's C API are called by their places, which are fixed. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum {
  CreateCustomOpDomain = 26, CustomOpDomain_Add = 27, AddCustomOpDomain = 28, GetTensorMutableData = 51,
  GetDimensionsCount = 61, GetDimensions = 62, GetTensorShapeElementCount = 64, GetTensorTypeAndShape = 65,
  KernelContext_GetInput = 90, KernelContext_GetOutput = 91, ReleaseTensorTypeAndShapeInfo = 99
};
static void **api;
#define CALL(name, types, ...) ((void *(*)types)api[name])(__VA_ARGS__)

static void compute(void *kernel, void *context) {
  void *x, *y, *info;
  float *from, *to;
  size_t rank, count;
  int64_t dims[8];
  CALL(KernelContext_GetInput, (void *, size_t, void *), context, 0, &x);
  CALL(GetTensorTypeAndShape, (void *, void *), x, &info);
  CALL(GetDimensionsCount, (void *, void *), info, &rank);
  CALL(GetDimensions, (void *, void *, size_t), info, dims, rank);
  CALL(GetTensorShapeElementCount, (void *, void *), info, &count);
  CALL(ReleaseTensorTypeAndShapeInfo, (void *), info);
  CALL(KernelContext_GetOutput, (void *, size_t, void *, size_t, void *), context, 0, dims, rank, &y);
  CALL(GetTensorMutableData, (void *, void *), x, &from);
  CALL(GetTensorMutableData, (void *, void *), y, &to);
  for (size_t i = 0; i < count; i++) to[i] = from[i] * FACTOR;
}

static void *create(void *op, void *api, void *info) { return op; }
static const char *name(void *op) { return "Scale"; }
static const char *any_provider(void *op) { return NULL; }
static int is_float(void *op, size_t index) { return 1; }
static size_t one(void *op) { return 1; }
static int as_usual(void *op, size_t index) { return 0; }
static void destroy(void *kernel) {}

static struct { uint32_t version; void *functions[64]; } scale = {
  13, {create, name, any_provider, is_float, one, is_float, one, compute, destroy, as_usual, as_usual, as_usual}
};

void *RegisterCustomOps(void *options, void **(**base)(uint32_t)) {
  void *domain;
  api = base[0](1);
  CALL(CreateCustomOpDomain, (const char *, void *), "test", &domain);
  CALL(CustomOpDomain_Add, (void *, void *), domain, &scale);
  return CALL(AddCustomOpDomain, (void *, void *), options, domain);
}

__attribute__((constructor)) static void loaded(void) {
  FILE *mark = fopen(MARK, "w");
  if (mark) fclose(mark);
}
