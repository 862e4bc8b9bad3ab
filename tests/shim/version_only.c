// A driver or a CUPTI that can only give its version, or with no function a runtime.
#ifdef VERSION_FUNCTION
int VERSION_FUNCTION(int* version) {
  *version = VERSION;
  return 0;
}
#endif
