// Launch 3 of a run: sort
//   nodes: "p"
//   p0000 reads  "intermediate of p": bool[1,4], strides [4,1]
//   p0001 writes "intermediate of p": int32[1,-1], strides [-1,1]
/* sort is an opaque kernel, which the runtime implements. */
