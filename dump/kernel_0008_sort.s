// Launch 11 of a run: sort
//   nodes: "r"
//   p0000 reads  "intermediate of r": bool[1,6], strides [6,1]
//   p0001 writes "intermediate of r": int32[1,-1], strides [-1,1]
/* sort is an opaque kernel, which the runtime implements. */
