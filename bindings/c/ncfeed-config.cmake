# find_package(ncfeed) gives the target ncfeed::ncfeed.
if(NOT TARGET ncfeed::ncfeed)
  get_filename_component(_ncfeed_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ncfeed::ncfeed SHARED IMPORTED)
  set_target_properties(ncfeed::ncfeed PROPERTIES
    IMPORTED_LOCATION "${_ncfeed_prefix}/lib/libncfeed.so.0"
    IMPORTED_SONAME libncfeed.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_ncfeed_prefix}/include")
  unset(_ncfeed_prefix)
endif()
