// Usage: filter MODEL
//
// Uses the C API to run a model on a uniform grey frame, and prints the result's size and first value.
#include <impasto/impasto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(ImpastoStatus status) {
  if (status == IMPASTO_OK) return;
  fprintf(stderr, "%s\n", impasto_last_error());
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  ImpastoModel* model;
  ImpastoDevice* device;
  ImpastoQueue* queue;
  ImpastoFilter* filter;
  check(impasto_model_load(argc > 1 ? argv[1] : "", &model));
  check(impasto_device_open("auto", 0, &device));
  check(impasto_queue_create(device, &queue));
  check(impasto_filter_create(model, queue, NULL, &filter));
  impasto_model_release(model);
  impasto_device_release(device);
  impasto_queue_release(queue);

  uint8_t pixels[48][64][3];
  memset(pixels, 100, sizeof pixels);
  const ImpastoFrame frame = {64, 48, IMPASTO_RGB, IMPASTO_UINT8, .planes = {pixels}};
  ImpastoFrame result;
  check(impasto_filter_result_for(filter, &frame, &result));
  uint8_t* bytes = malloc((size_t)result.width * result.height * 4);
  result.planes[0] = bytes;
  check(impasto_filter_run(filter, &frame, &result, NULL));
  printf("%dx%d %d\n", result.width, result.height, bytes[0]);

  free(bytes);
  impasto_filter_release(filter);
}
