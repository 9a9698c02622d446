;;; A persistent leftist heap, taken apart with multiple values and a macro. Input: its size.

(define-syntax with-node
  (syntax-rules ()
    ((_ (key left right) node body ...)
     (let* ((it node) (key (vector-ref it 1)) (left (vector-ref it 2)) (right (vector-ref it 3)))
       body ...))))

(define (rank heap) (if heap (vector-ref heap 0) 0))

(define (node key a b)
  (if (< (rank a) (rank b)) (vector (+ (rank a) 1) key b a) (vector (+ (rank b) 1) key a b)))

(define (meld a b)
  (cond ((not (and a b)) (or a b))
        ((< (vector-ref b 1) (vector-ref a 1)) (meld b a))
        ;; The macro has an `it` of its own.
        (else (let ((it b)) (with-node (key left right) a (node key left (meld right it)))))))

(define (pop heap) (with-node (key left right) heap (values key (meld left right))))

(define (drain heap)
  (let loop ((heap heap) (count 0) (sum 0))
    (if heap
        (call-with-values (lambda () (pop heap))
          (lambda (key rest) (loop rest (+ count 1) (modulo (+ (* 3 sum) key) 999983))))
        (list count sum))))

(define size (read))
(define versions '())
(do ((i 1 (+ i 1)) (heap #f (meld heap (node (modulo (* i 7919) 10007) #f #f))))
    ((> i size))
  (when (zero? (remainder i (quotient size 4))) (set! versions (cons heap versions))))
(display (map drain versions))
(newline)
