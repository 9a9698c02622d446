;;; Vectors.

(define (make-vector count . fill)
  (%check (and (%fixnum? count) (not (%< count 0)) (%< (%quotient count 1000) 100000000)) "make-vector: expected a length, got" count)
  (let ((vector (%allocate %vector (%+ count 1))))
    (%store! vector %vector 0 count)
    ;; New memory is all zeros, which are fixnums.
    (unless (eq? (%optional fill 0) 0) (vector-fill! vector (car fill)))
    vector))

(%define-inline (vector-length vector)
  (%check (vector? vector) "vector-length: expected a vector, got" vector)
  (%load vector %vector 0))

(%define-inline (%index? index length) (and (%fixnum? index) (%unsigned< index length)))

(%define-inline (vector-ref vector index)
  (%check (vector? vector) "vector-ref: expected a vector, got" vector)
  (%check (%index? index (%load vector %vector 0)) "vector-ref: the index is out of range:" index)
  (%load vector %vector (%+ index 1)))

(%define-inline (vector-set! vector index value)
  (%check (vector? vector) "vector-set!: expected a vector, got" vector)
  (%check (%index? index (%load vector %vector 0)) "vector-set!: the index is out of range:" index)
  (%store! vector %vector (%+ index 1) value))

(define (vector-fill! vector value)
  (do ((i 0 (%+ i 1))) ((= i (vector-length vector))) (vector-set! vector i value)))

(define (list->vector items)
  (let ((vector (make-vector (length items))))
    (do ((rest items (cdr rest)) (i 0 (%+ i 1))) ((null? rest) vector) (vector-set! vector i (car rest)))))

;; The items from an optional start up to an optional end.
(define (%range->list sequence length ref range)
  (let ((start (%optional range 0)) (end (if (and (pair? range) (pair? (cdr range))) (cadr range) length)))
    (%check (<= 0 start end length) "the range is not within the vector or string:" (list start end))
    (do ((i (- end 1) (- i 1)) (items '() (cons (ref sequence i) items))) ((< i start) items))))

(define (vector->list vector . range) (%range->list vector (vector-length vector) vector-ref range))
(define (vector . items) (list->vector items))
(define (vector-copy vector . range) (list->vector (apply vector->list vector range)))
(define (vector-append . vectors) (list->vector (apply append (map vector->list vectors))))
(define (vector-map procedure . vectors) (list->vector (apply map procedure (map vector->list vectors))))
(define (vector-for-each procedure . vectors) (apply for-each procedure (map vector->list vectors)))
