torchtrace_add_layer(capture
  SOURCES reader.cc record_codec.cc segment.cc stream_state.cc writer.cc
  PUBLIC torchtrace_base
  PRIVATE PkgConfig::zlib PkgConfig::zstd protozero)
