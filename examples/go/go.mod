module example.com/piecemill

go 1.22
