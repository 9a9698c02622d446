// Only starts and ends.
int main(void) {}
