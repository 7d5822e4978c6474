// Launch 16 of a run: sort
//   nodes: "t"
//   p0000 reads  "intermediate of t": bool[1,6], strides [6,1]
//   p0001 writes "intermediate of t": int32[1,4], strides [4,1]
/* sort is an opaque kernel, which the runtime implements. */
