/* The shortest way to run a bundle from C: on arrays of your own, on the best device. Usage: brighten_c [DEVICE] */
#include <stdio.h>

#include "brighten.h" /* Written by weft_add_bundle. */

int main(int count, char** words) {
    const char* device = count > 1 ? words[1] : "best";
    const uint8_t dark[] = {0, 10, 20, 50, 100, 200};
    uint8_t bright[6];

    weft_error error;
    weft_invocation* brighten;
    const brighten_arrays arrays = {.h = 2, .w = 3, .src = dark, .gain = 1.5F, .dst = bright};
    const int failed = brighten_open(device, &brighten, &error) || brighten_call(brighten, &arrays, &error);
    weft_invocation_release(brighten);

    if (failed) fprintf(stderr, "%s\n", error.message);
    for (int i = 0; i < 6 && !failed; ++i) printf("%d%c", bright[i], i < 5 ? ' ' : '\n');
    return failed;
}
