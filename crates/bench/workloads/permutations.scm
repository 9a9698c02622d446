;;; Makes all permutations of a list, again and again, and keeps the last three results.

(define (insertions item items)
  (if (null? items)
      (list (list item))
      (cons (cons item items)
            (map (lambda (rest) (cons (car items) rest)) (insertions item (cdr items))))))

(define (permutations items)
  (if (null? items)
      '(())
      (let loop ((shorter (permutations (cdr items))) (all '()))
        (if (null? shorter)
            all
            (loop (cdr shorter) (append (insertions (car items) (car shorter)) all))))))

(define (checksum lists)
  (let loop ((lists lists) (sum 0))
    (if (null? lists) sum (loop (cdr lists) (modulo (+ (* 3 sum) (caar lists)) 999983)))))

(define kept (make-vector 3 '()))
(do ((round 0 (+ round 1))) ((= round 8))
  (vector-set! kept (modulo round 3) (permutations (list 1 2 3 4 5 6 7 8 round))))
(display (map checksum (vector->list kept)))
(newline)
