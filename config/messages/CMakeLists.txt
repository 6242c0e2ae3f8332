# Builds one package of definitions.yaml against PyPI's ROS wheels. rgbd_perception/ros/launching/environment.py runs it.
cmake_minimum_required(VERSION 3.21)
project(${PACKAGE} C CXX)
set(CMAKE_CXX_STANDARD 17)

foreach(dependency ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${dependency} REQUIRED)
endforeach()

# The wheels name Python and NumPy headers of the machine that built them, and CMake stops at a missing folder.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
  if(folders)
    list(FILTER folders EXCLUDE REGEX "^/opt/python/")
    set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${folders}")
  endif()
endforeach()

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
