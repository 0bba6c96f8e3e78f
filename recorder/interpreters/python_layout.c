// Prints the offsets that src/python/layout.rs holds for a version of Python:
//   cc $(python3-config --includes) python_layout.c -o layout && ./layout
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(type, field) printf("%s.%s %zu\n", #type, #field, offsetof(type, field))

int main(void) {
#if PY_MINOR_VERSION >= 13
#define SHOW_PLACE(field) printf("%s %zu\n", #field, offsetof(_Py_DebugOffsets, field))
  SHOW_PLACE(version);
  SHOW_PLACE(free_threaded);
  SHOW_PLACE(runtime_state.interpreters_head);
  SHOW_PLACE(interpreter_state.next);
  SHOW_PLACE(interpreter_state.threads_head);
  SHOW_PLACE(interpreter_state.gc);
  SHOW_PLACE(interpreter_state.ceval_gil);
  SHOW_PLACE(thread_state.next);
  SHOW_PLACE(thread_state.interp);
  SHOW_PLACE(thread_state.current_frame);
  SHOW_PLACE(thread_state.thread_id);
  SHOW_PLACE(interpreter_frame.previous);
  SHOW_PLACE(interpreter_frame.executable);
  SHOW_PLACE(interpreter_frame.instr_ptr);
  SHOW_PLACE(interpreter_frame.owner);
  SHOW_PLACE(code_object.filename);
  SHOW_PLACE(code_object.qualname);
  SHOW_PLACE(code_object.linetable);
  SHOW_PLACE(code_object.firstlineno);
  SHOW_PLACE(code_object.co_code_adaptive);
  SHOW_PLACE(pyobject.ob_type);
  SHOW_PLACE(bytes_object.ob_size);
  SHOW_PLACE(bytes_object.ob_sval);
  SHOW_PLACE(unicode_object.state);
  SHOW_PLACE(unicode_object.length);
  SHOW_PLACE(unicode_object.asciiobject_size);
  SHOW_PLACE(gc.collecting);
#if PY_MINOR_VERSION >= 14
  SHOW_PLACE(interpreter_frame.tlbc_index);
  SHOW_PLACE(code_object.co_tlbc);
#endif
#else
  SHOW(_PyRuntimeState, interpreters.head);
  SHOW(PyInterpreterState, next);
  SHOW(PyInterpreterState, gc.collecting);
  SHOW(PyThreadState, next);
  SHOW(PyThreadState, interp);
  SHOW(PyThreadState, thread_id);
  SHOW(PyCodeObject, co_filename);
  SHOW(PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 12
  SHOW(PyInterpreterState, ceval.gil);
#else
  SHOW(_PyRuntimeState, ceval.gil);
#endif
#if PY_MINOR_VERSION >= 10
  SHOW(PyThreadState, cframe);
  SHOW(PyCodeObject, co_linetable);
#else
  SHOW(PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION >= 11
  SHOW(PyInterpreterState, threads.head);
  SHOW(_PyCFrame, current_frame);
  SHOW(_PyCFrame, previous);
  SHOW(_PyInterpreterFrame, previous);
  SHOW(_PyInterpreterFrame, f_code);
  SHOW(_PyInterpreterFrame, prev_instr);
  SHOW(_PyInterpreterFrame, owner);
  SHOW(PyCodeObject, co_qualname);
  SHOW(PyCodeObject, co_code_adaptive);
#else
  SHOW(PyInterpreterState, tstate_head);
  SHOW(PyThreadState, frame);
  SHOW(PyFrameObject, f_back);
  SHOW(PyFrameObject, f_code);
  SHOW(PyFrameObject, f_lasti);
  SHOW(PyCodeObject, co_name);
#endif
#if PY_MINOR_VERSION == 10
  SHOW(CFrame, previous);
#elif PY_MINOR_VERSION == 11
  SHOW(_PyInterpreterFrame, is_entry);
#endif
#endif
  SHOW(struct _gil_runtime_state, last_holder);
  SHOW(struct _gil_runtime_state, locked);
  SHOW(struct _gil_runtime_state, cond);
  SHOW(struct _gil_runtime_state, switch_cond);
  printf("sizeof GIL %zu\n", sizeof(struct _gil_runtime_state));
  printf("sizeof code %zu\n", sizeof(PyCodeObject));
  printf("sizeof strings %zu %zu\n", sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject));
  PyASCIIObject text = {.state.kind = 1};
  printf("string kind bit %#x\n", *(unsigned *)&text.state);
}
