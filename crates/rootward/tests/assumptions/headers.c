/* glibc's headers turn most of these calls into others, or give them bodies. */
#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(void) {
  char *text = (char *)rootward_alloc_bytes(32);
  int number = 0;
  snprintf(text, 32, "%d", 12);
  strcat(text, "X");
  sscanf(text, "%d", &number);
  number += atoi(text) + strtol(text, 0, 10) + (isupper(text[2]) != 0);
  number += fpclassify(sqrt(number)) == FP_NORMAL;
  text[2] = tolower(text[2]);
  number += read(open("/dev/zero", O_RDONLY), text, 2);
  putc_unlocked(text[2], stdout);
  return number != 40 || text[0] != 0 || text[2] != 'x';
}
