(define kept (list 'a "b" 1.5))
(define (later) (helper kept))
(later) ;!! unbound variable: helper
(define (helper items)
  (reverse items))
(later) ;=> (1.5 "b" a)
(define (helper items) (eq? (car items) 'a))
(later) ;=> #t
(define first car)
(eq? first car) ;=> #t
(define (length items) 'mine)
(list (length kept) (list->vector kept)) ;=> (mine #(a "b" 1.5))
(define escape (call/cc values))
(escape 1) ;!! after its call/cc has returned
(error "custom:" "text" '(1 #\a)) ;!! error: custom: "text" (1 #\a)
(cadr '(1)) ;!! car: expected a pair, got ()
(+ 1 "2") ;!! +: expected a number, got "2"
(* 1073741824 1073741824) ;!! does not fit in 61 bits, from 1073741824 1073741824
(modulo 1 0) ;!! division by zero, of 1
(vector-ref #(1 2) -1) ;!! the index is out of range: -1
(string-ref "ab" 2) ;!! the index is out of range: 2
(helper) ;!! helper: expected 1 argument, got 0
(max) ;!! max: expected at least 1 argument, got 0
(kept 1) ;!! call of a non-procedure: (a "b" 1.5)
(define-record-type point (make-point x) point? (x point-x))
(point-x kept) ;!! point-x: expected point, got (a "b" 1.5)
(let ((x)) x) ;!! input:27: bad syntax in (let ((x)) x)
(set! car cdr) ;!! `car` is built in; define your own before you assign it
(%load 0 0 0) ;!! unbound variable: %load
1152921504606846976 ;!! does not fit in 61 bits
) ;!! an unexpected `)` on line 31
kept ;=> (a "b" 1.5)
(car ;!! is a `)` or `"` missing?
