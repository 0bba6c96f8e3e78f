// A service that makes thumbnails, with three faults for heap mode to find: a leak, a peak that is
// higher than it need be, and a buffer that is allocated for every row.
//
//     cc -O1 -g thumbnails.c -o thumbnails && stackglass record --mode heap -- ./thumbnails
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REQUESTS = 600, SIDE = 128, CACHED = 32 };

struct image {
    int width, height;
    unsigned char *pixels;
};

static struct image *cache[CACHED];

static struct image *new_image(int width, int height) {
    struct image *image = malloc(sizeof *image);
    *image = (struct image){width, height, NULL};
    return image;
}

static struct image *decode(int width, int height, unsigned seed) {
    struct image *photo = new_image(width, height);
    photo->pixels = malloc((size_t)width * height * 4); // The whole photo is decoded at once.
    for (long at = 0; at < (long)width * height * 4; at++)
        photo->pixels[at] = (seed = seed * 1664525 + 1013904223) >> 24;
    return photo;
}

static void shrink_row(const struct image *photo, int row, unsigned char *out) {
    size_t length = (size_t)photo->width * 4;
    unsigned char *line = malloc(length); // One buffer would do for all rows.
    memcpy(line, photo->pixels + row * length, length);
    for (int x = 0; x < SIDE; x++) memcpy(out + x * 4, line + x * photo->width / SIDE * 4, 4);
    free(line);
}

static struct image *shrink(const struct image *photo) {
    struct image *thumbnail = new_image(SIDE, SIDE);
    thumbnail->pixels = malloc(SIDE * SIDE * 4);
    for (int y = 0; y < SIDE; y++)
        shrink_row(photo, y * photo->height / SIDE, thumbnail->pixels + y * SIDE * 4);
    return thumbnail;
}

static void remember(int request, struct image *thumbnail) {
    free(cache[request % CACHED]); // The leak: its pixels are not freed.
    cache[request % CACHED] = thumbnail;
}

static int serve(int request) {
    int is_panorama = request == 380;
    struct image *photo = decode(is_panorama ? 8000 : 640, is_panorama ? 2000 : 480, request);
    struct image *thumbnail = shrink(photo);
    free(photo->pixels);
    free(photo);
    remember(request, thumbnail);
    return thumbnail->pixels[0];
}

int main(void) {
    long sum = 0;
    for (int request = 0; request < REQUESTS; request++) sum += serve(request);
    printf("%d thumbnails, checksum %ld\n", REQUESTS, sum);
}
